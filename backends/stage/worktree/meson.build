worktree_sources = files('checkout.c', 'worktree.c')
