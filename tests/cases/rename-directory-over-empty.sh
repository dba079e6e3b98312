# Replacing an empty directory works; a full one and a move into itself are refused, and nothing is lost.
setup() { mkdir -p old/sub empty full; echo x >old/sub/f; echo y >full/g; }
act() {
    python3 -c '
import os
for target in "full", "old/sub/in", "full/g":
    try:
        os.rename("old", target)
    except OSError as error:
        print(target, error.errno)
os.rename("old", "empty")' >errors
}
