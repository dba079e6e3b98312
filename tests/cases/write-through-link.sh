setup() { mkdir real; echo a >real/f; ln -s real link; ln -s real/f alias; }
act() { echo b >>alias; echo c >link/g; ln -s "$PWD/real" absolute; test -f absolute/g; rm absolute; }
