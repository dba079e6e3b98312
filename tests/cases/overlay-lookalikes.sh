# Names that mean something to other union file systems, or to git.
setup() { echo x >kept; }
act() { echo x >.wh.kept; mkdir d; : >d/.wh..wh..opq; echo '*' >.gitignore; echo x >'[a]*?'; echo x >'!bang'; }
