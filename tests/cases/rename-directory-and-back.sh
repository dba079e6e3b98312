setup() { mkdir -p a/b; echo x >a/b/f; ln -s b/f a/link; mkfifo a/pipe; }
act() { python3 -c 'import os; os.rename("a", "z"); os.rename("z", "a")'; }
