# Where a sentence wants its object put, in the frame of the answer's header. Lengths are in metres.

uint8 NONE=0                   # the sentence names no destination, or its object is not FOUND
uint8 FOUND=1
uint8 NOT_FOUND=2
uint8 AMBIGUOUS=3
uint8 FULL=11                  # it is found, but has no room for the object

uint8 status
string message
string relation                # in, on, beside, left, right, front or behind
GroundedObject object          # on FOUND and on FULL
geometry_msgs/Point position   # on FOUND: a free spot for the middle of the best object's base
GroundedObject[] alternatives  # the other candidates, best first
