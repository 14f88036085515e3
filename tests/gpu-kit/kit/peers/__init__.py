"""The peers, which run in processes of their own, so that the kit works without them."""
