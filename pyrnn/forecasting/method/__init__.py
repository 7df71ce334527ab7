"""How a window becomes a forecast: it is framed, a regression makes a first guess, and networks correct that."""
