"""The Intake catalogs that ship with glst."""
