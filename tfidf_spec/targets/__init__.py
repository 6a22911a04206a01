"""The ways to reach an implementation: a class, an adapter, a program or a library."""
