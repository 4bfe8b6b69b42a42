"""The conversion of label and grade cells to classes and grades."""
