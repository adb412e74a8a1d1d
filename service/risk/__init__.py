"""The checks that every order passes on its way to a broker."""
