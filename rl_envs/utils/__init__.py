"""General utilities: files, argument checks, caches, signatures and Gymnasium's spaces. None knows what an MDP is."""
