"""The Arrow schemas of records and result tables, the settings, and the model file format."""
