# How far a training run has come.

uint8 RUNNING=0
uint8 FINISHED=1
uint8 CANCELLED=2
uint8 FAILED=3

std_msgs/Header header
string task
uint64 step             # Environment steps so far.
uint64 total_steps
uint64 episodes         # Episodes finished so far.
float64 success_rate    # Over recent episodes, from 0 to 1.
float64 episode_return  # The mean over recent episodes.
float64 elapsed         # Seconds.
uint8 state             # One of the constants above.
string message          # Where the bundle was written, or why the run failed.
