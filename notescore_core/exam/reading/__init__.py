"""The parsers behind `exam.reader`: from files as people save them to validated tables."""
