"""A recurrent layer in each library, set up the fastest way that gives the right answer."""
