"""The simulator for search. It steps any states, with sampled, given or enumerated chance."""
