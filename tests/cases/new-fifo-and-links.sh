setup() { :; }
act() { mkfifo pipe; mkdir d; echo x >one; ln one two; ln one d/three; }
show() { stat -c '%h %n' one two d/three; }
