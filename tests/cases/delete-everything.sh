setup() { git init -q -b main; mkdir -p a/b; echo x >a/b/c; echo y >.hidden; }
act() { find . -mindepth 1 -delete; echo only >left; }
show() { ls -A; }
