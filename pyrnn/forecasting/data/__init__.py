"""Time series as users hold them: their calendars, their columns' roles, and the forms that results go back in."""
