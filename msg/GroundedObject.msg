# One object, in the frame of the answer's header. Lengths are in metres.

uint32 id                          # the same in every answer from one scene
float32 score                      # 0 to 1
geometry_msgs/Point centroid       # the mean of the visible surface
geometry_msgs/Pose pose            # of the box: z up, x along its longer side
geometry_msgs/Vector3 size         # of the box, which reaches down to what the object rests on
bool truncated                     # cut off by the edge of the view, so the centroid and the box are unreliable
builtin_interfaces/Time last_seen
sensor_msgs/PointCloud2 cloud      # empty unless the request set with_clouds
