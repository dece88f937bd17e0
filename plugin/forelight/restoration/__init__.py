"""The record of a move, the reconciler that carries it out, and the ledger of its time."""
