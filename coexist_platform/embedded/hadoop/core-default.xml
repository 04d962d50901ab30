<!-- These files hide Hadoop's own, whose hundreds of defaults are for clusters and clouds.
     Hudi serializes the whole configuration dozens of times in each commit. -->
<configuration>
  <property><name>hadoop.tmp.dir</name><value>${user.dir}/hadoop</value></property>
  <property>
    <name>fs.AbstractFileSystem.file.impl</name><value>org.apache.hadoop.fs.local.LocalFs</value>
  </property>
</configuration>
