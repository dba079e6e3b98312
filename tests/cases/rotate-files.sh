setup() { echo one >log; echo two >log.1; echo three >log.2; }
act() { mv log.2 log.3; mv log.1 log.2; mv log log.1; : >log; }
