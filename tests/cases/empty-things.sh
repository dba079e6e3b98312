setup() { mkdir gone; echo x >emptied; : >filled; : >removed; }
act() { rmdir gone; mkdir -p new/inner; : >emptied; echo x >filled; rm removed; : >added; }
