"""Lists storage, decodes every file, and says where a person still is. It changes nothing."""
