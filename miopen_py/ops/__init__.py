"""The ops: one folder for each family. `family` says what such a folder holds."""
