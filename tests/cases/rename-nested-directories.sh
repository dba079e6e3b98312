# A child takes its parent's place.
setup() { mkdir -p p/c/d; echo 1 >p/one; echo 2 >p/c/two; echo 3 >p/c/d/three; }
act() { python3 -c 'import os; os.rename("p/c", "t"); os.rename("p", "t/d/p"); os.rename("t", "p")'; }
