setup() { mkdir -p blue/sub green; echo blue >blue/sub/f; echo green >green/f; echo both >blue/x; echo both >green/x; }
act() { python3 -c 'import os; os.rename("blue", "t"); os.rename("green", "blue"); os.rename("t", "green")'; }
