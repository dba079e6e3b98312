# tar sets modes and times through descriptors, and on links.
setup() { mkdir -p src/bin; echo x >src/bin/tool; chmod 750 src/bin/tool; ln -s bin/tool src/link; touch -d 2020-01-01 src/bin/tool; }
act() { mkdir out; tar -cf - src | tar -xf - -C out; cp -a src copied; }
show() { stat -c %Y out/src/bin/tool copied/bin/tool; }
