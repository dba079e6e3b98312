# git links the objects of a local clone, and checks that each link is the file that it saw before.
setup() { git init -q -b main; echo x >f; git add f; git -c user.name=Test -c user.email=test@example.org commit -qm first; }
act() { git clone -q . copy; }
show() { git -C copy log --format=%s; git -C copy fsck --no-progress; git fsck --no-progress; }
