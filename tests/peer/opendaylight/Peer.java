import com.typesafe.config.ConfigFactory;
import io.lighty.core.controller.impl.LightyControllerBuilder;
import io.lighty.core.controller.impl.util.ControllerConfigUtils;
import io.lighty.modules.northbound.restconf.community.impl.CommunityRestConfBuilder;
import io.lighty.modules.northbound.restconf.community.impl.util.RestConfConfigUtils;
import io.lighty.modules.southbound.netconf.impl.NetconfTopologyPluginBuilder;
import io.lighty.modules.southbound.netconf.impl.util.NetconfConfigUtils;
import java.net.InetAddress;
import java.util.HashSet;

/** OpenDaylight's RESTCONF server and NETCONF mounts, on three loopback ports. It ends when its input does. */
public class Peer {
    public static void main(String[] ports) {
        try {
            serve(Integer.parseInt(ports[0]), Integer.parseInt(ports[1]), Integer.parseInt(ports[2]));
            System.in.read();
        } catch (Throwable error) {
            error.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }

    static void serve(int httpPort, int clusterPort, int managementPort) throws Exception {
        var models = new HashSet<>(RestConfConfigUtils.YANG_MODELS);
        models.addAll(NetconfConfigUtils.NETCONF_TOPOLOGY_MODELS);
        var settings = ControllerConfigUtils.getDefaultSingleNodeConfiguration(models);
        var cluster = ConfigFactory.parseString("""
            akka.remote.artery.canonical { hostname = "127.0.0.1", port = %1$d }
            akka.cluster.seed-nodes = ["akka://opendaylight-cluster-data@127.0.0.1:%1$d"]
            akka.management.http { hostname = "127.0.0.1", port = %2$d }
            """.formatted(clusterPort, managementPort));
        settings.getActorSystemConfig().setConfig(cluster.withFallback(settings.getActorSystemConfig().getConfig()));
        var controller = new LightyControllerBuilder().from(settings).build();
        controller.start().get();
        var services = controller.getServices();

        var mounts = NetconfConfigUtils.createDefaultNetconfConfiguration();
        NetconfConfigUtils.injectServicesToTopologyConfig(mounts, services);
        NetconfTopologyPluginBuilder.from(mounts, services).build().start().get();

        var http = RestConfConfigUtils.getDefaultRestConfConfiguration(services);
        http.setInetAddress(InetAddress.getByName("127.0.0.1"));
        http.setHttpPort(httpPort);
        http.setRestconfServletContextPath("/rests");
        var restconf = CommunityRestConfBuilder.from(http).build();
        restconf.start().get();
        restconf.startServer();
    }
}
