<?xml version="1.0" encoding="UTF-8"?>
<!-- Use this in place of fastdds.xml on Humble with ROS_LOCALHOST_ONLY=1. ROS then adds UDP on loopback by itself,
     and a UDP transport declared here would reach the network in spite of that variable. -->
<profiles xmlns="http://www.eprosima.com">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shm</transport_id>
      <type>SHM</type>
      <segment_size>134217728</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_clouds" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shm</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
