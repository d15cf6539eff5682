# A GroundObject response with its sentence, for those who listen on a topic.

string text
uint8 status                   # one of GroundObject's constants
bool success
string message
std_msgs/Header header
GroundedObject[] objects
GroundedObject[] alternatives
string question
Destination destination
