# Like Go's module cache: made read-only, and removed only after a chmod.
setup() { mkdir -p old/v1 kept; echo x >old/v1/f; echo k >kept/f; chmod -R a-w old kept; }
act() {
    chmod -R u+w old kept
    rm -r old
    echo more >>kept/f
    mkdir -p new/v2
    echo y >new/v2/f
    chmod -R a-w new kept
}
