"""Files in a folder, or objects in a bucket. The code above need not know which."""
