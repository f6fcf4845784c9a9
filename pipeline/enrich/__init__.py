"""The columns that rows get from elsewhere: joins, counts and histories."""
