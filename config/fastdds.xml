<?xml version="1.0" encoding="UTF-8"?>
<!-- Keeps discovery and data on this machine. To reach others, point
     FASTRTPS_DEFAULT_PROFILES_FILE at a profile of your own. -->
<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>large_shared_memory</transport_id>
        <type>SHM</type>
        <!-- 32 MiB. The default segment is smaller than one cloud, and loses most of them. -->
        <segment_size>33554432</segment_size>
      </transport_descriptor>
      <transport_descriptor>
        <transport_id>loopback_udp</transport_id>
        <type>UDPv4</type>
        <!-- Without multicast, discovery tries the ports of this many processes. -->
        <maxInitialPeersRange>32</maxInitialPeersRange>
        <interfaceWhiteList>
          <address>127.0.0.1</address>
        </interfaceWhiteList>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="manivid3d" is_default_profile="true">
      <rtps>
        <useBuiltinTransports>false</useBuiltinTransports>
        <userTransports>
          <transport_id>large_shared_memory</transport_id>
          <transport_id>loopback_udp</transport_id>
        </userTransports>
        <builtin>
        <!-- A goal ends with its client, so a killed node must be missed in seconds. -->
        <discovery_config>
          <leaseDuration><sec>2</sec><nanosec>0</nanosec></leaseDuration>
          <leaseAnnouncement><sec>0</sec><nanosec>400000000</nanosec></leaseAnnouncement>
        </discovery_config>
          <!-- Naming a unicast address for both turns multicast off. -->
          <metatrafficUnicastLocatorList>
            <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
          </metatrafficUnicastLocatorList>
          <initialPeersList>
            <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
          </initialPeersList>
        </builtin>
      </rtps>
    </participant>
  </profiles>
</dds>
