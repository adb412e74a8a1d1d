"""Files as tables of named columns, and columns as times or numbers. Nothing here knows about markets."""
