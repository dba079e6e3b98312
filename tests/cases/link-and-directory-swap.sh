# Applying must not write through the old link.
setup() { mkdir real dir; echo kept >real/f; echo gone >dir/f; ln -s real link; }
act() { rm link; mkdir link; echo new >link/f; rm -r dir; ln -s real dir; }
