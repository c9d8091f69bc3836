"""The stand-ins on which an array function runs, and the graph that they record."""
