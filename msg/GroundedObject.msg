# One object, in the frame of the answer's header. Lengths are in metres.

uint32 id                          # from 1; it lasts while the object stays or slides, and is never given to another
float32 score                      # 0 to 1
geometry_msgs/Point centroid       # the mean of the visible surface
geometry_msgs/Pose pose            # of the box: z up, x along its longer side
geometry_msgs/Vector3 size         # of the box, which reaches down to what the object rests on
bool supported                     # whether anything is seen under it
float64[4] support                 # if so, that plane: ax + by + cz + d = 0, with the normal up
bool truncated                     # cut off by the view, the workspace or the robot: centroid and box are unreliable
builtin_interfaces/Time last_seen
sensor_msgs/PointCloud2 cloud      # empty unless the request set with_clouds
string description                 # a phrase that singles it out, if it is listed or contends in an AMBIGUOUS answer
string label                       # what it is, if it is listed
uint32 parent                      # for a part, the id of the thing that it belongs to; otherwise 0
