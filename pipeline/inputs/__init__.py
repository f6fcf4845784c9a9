"""Finds the tables that paths, folders and archives stand for, and accounts for every file."""
