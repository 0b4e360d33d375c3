"""The one table reader: text files, spreadsheets and pandas objects. `reading` is the way in."""
