"""A whole migration, from an ERP to a CRM, with the register checked at each stage."""
