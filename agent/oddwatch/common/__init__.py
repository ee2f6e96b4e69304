"""What every other package uses. It imports none of them."""
