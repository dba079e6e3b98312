# How editors and formatters write: a new file renamed over the old one.
setup() { echo old >a; echo same >b; chmod 755 a; }
act() { sed -i s/old/new/ a; cp b b.tmp; mv b.tmp b; }
