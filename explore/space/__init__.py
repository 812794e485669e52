"""Design spaces: reading their files, counting them and walking through them."""
