#include "node/mem/ledger.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/format.h"
#include "base/text.h"
#include "node/proc/arithmetic.h"

namespace feedline::node {
namespace {

constexpr double kWorthExplaining = 0.03;  // of the total
constexpr double kLargestOverlap = 0.05;

uint64_t direct_map(const Meminfo& m) {
  return m["DirectMap4k"] + m["DirectMap2M"] + m["DirectMap4M"] + m["DirectMap1G"];
}

/// Why this meminfo can't be divided, if something other than the kernel wrote it. Each kind is known by its own
/// files or, since a pasted meminfo comes without those, by values that only it writes.
std::optional<std::string> emulation(const Host& host) {
  const Meminfo& m = host.meminfo;
  if (host.release.ends_with("-Microsoft") || (m["Buffers"] == 34032 * kKiB && m["Cached"] == 188576 * kKiB)) {
    return "This is WSL1, which has no Linux kernel: but for the totals, its meminfo is a list of constants and can't "
           "be "
           "partitioned. Use Windows' Task Manager, or WSL2.";
  }
  if (m.has("SwapCache") || (m.has("Buffers") && m["Buffers"] == 0 && m.has("Active(anon)") && m.has("Shmem") &&
                             !m.has("Slab") && m["MemFree"] == m["MemAvailable"])) {
    return "This is a gVisor sandbox, whose meminfo is an estimate with no kernel figures and can't be partitioned. "
           "Run "
           "feedline mem on the host.";
  }
  const bool slab_is_hidden = m.has("Slab") && m["Slab"] == 0 && m["PageTables"] + m["KernelStack"] > 0;
  const bool host_is_larger = m.has("Buffers") && m["Buffers"] == 0 && direct_map(m) > 2 * m["MemTotal"] &&
                              m["CommitLimit"] > m["MemTotal"] + m["SwapTotal"];
  if (host.lxcfs || slab_is_hidden || host_is_larger) {
    return "This is a container under lxcfs, whose meminfo mixes the container's figures with the host's and can't be "
           "partitioned. The total is the container's limit. Run feedline mem on the host.";
  }
  return std::nullopt;
}

/// VmallocUsed is address space before Linux 4.4, which VmallocChunk gives away, and zero from then until 5.3.
bool vmalloc_is_memory(const Host& host) {
  const Meminfo& m = host.meminfo;
  const auto parts = split(host.release, '.');
  const std::pair version{parse_number<int>(parts[0]).value_or(99),
                          parts.size() > 1 ? parse_number<int>(parts[1]).value_or(99) : 99};
  const bool old = version < std::pair{5, 3} && !contains(host.release, ".el8");  // Red Hat backported the count
  return !old && m["VmallocChunk"] == 0 && m["VmallocUsed"] > 0 && m["VmallocUsed"] < m["MemTotal"];
}

/// A GB10 has 128 GB less its firmware's share, a CMA area, and none of the lines that only x86 has.
bool looks_like_gb10(const Host& host) {
  const Meminfo& m = host.meminfo;
  const std::string model = to_lower(host.model);
  return contains(model, "gb10") || (contains(model, "dgx") && contains(model, "spark")) ||
         (m["MemTotal"] > 116 * kGiB && m["MemTotal"] < 123 * kGiB && m["CmaTotal"] > 0 && direct_map(m) == 0);
}

class Divider {
 public:
  explicit Divider(uint64_t total) : ledger_{.total = total}, left_(static_cast<int64_t>(total)) {}

  void add(const char* name, uint64_t bytes, const char* meaning) {
    ledger_.rows.push_back({name, static_cast<int64_t>(bytes), meaning});
    left_ -= static_cast<int64_t>(bytes);
  }

  /// Adds a row that most nodes lack, unless it is zero.
  void add_if_any(const char* name, uint64_t bytes, const char* meaning) {
    if (bytes > 0) add(name, bytes, meaning);
  }

  /// For a figure from outside meminfo, which may overlap meminfo's rows: it gets no more than they leave.
  void add_outside(const char* name, uint64_t bytes, const char* meaning) {
    if (bytes == 0) return;
    const uint64_t taken = std::min<uint64_t>(bytes, std::max<int64_t>(left_, 0));
    add(name, taken, meaning);
    if (bytes - taken > ledger_.total / 200) {
      note(strf("The {} row is cut from the {} reported to the {} that the other rows leave. The rest is inside them.",
                name, format_bytes(bytes), format_bytes(taken)));
    }
  }

  void note(std::string text) { ledger_.notes.push_back(std::move(text)); }
  int64_t left() const { return left_; }
  double share_left() const { return static_cast<double>(left_) / static_cast<double>(ledger_.total); }

  Ledger finish(const char* meaning) && {
    ledger_.rows.push_back({"unaccounted", left_, meaning});
    return std::move(ledger_);
  }

 private:
  Ledger ledger_;
  int64_t left_;
};

Ledger undivided(const Meminfo& m, std::string reason) {
  Divider divider(m["MemTotal"]);
  divider.add("free", std::min(m["MemFree"], m["MemTotal"]), "unused");
  divider.note(std::move(reason));
  Ledger ledger = std::move(divider).finish("in use, and not divisible here");
  ledger.partitioned = false;
  return ledger;
}

void add_meminfo_rows(Divider& divider, const Host& host) {
  const Meminfo& m = host.meminfo;
  divider.add("free", m["MemFree"], "unused");
  divider.add("buffers", m["Buffers"], "cached disk blocks; given back on demand");
  divider.add("page_cache", minus(m["Cached"], m["Shmem"]), "cached files; given back on demand");
  divider.add("shmem", m["Shmem"], "shared memory: /dev/shm, tmpfs, memfd");
  divider.add("anonymous", m["AnonPages"], "processes' heaps and stacks");
  divider.add("kernel_reclaimable", m[m.has("KReclaimable") ? "KReclaimable" : "SReclaimable"],
              "kernel caches; given back on demand");
  divider.add("kernel_slab", m.has("SUnreclaim") ? m["SUnreclaim"] : minus(m["Slab"], m["SReclaimable"]),
              "kernel objects in use");
  const uint64_t vmalloc = vmalloc_is_memory(host) ? m["VmallocUsed"] : 0;
  divider.add_if_any("vmalloc", vmalloc, "kernel modules, stacks and large buffers");
  if (vmalloc < m["KernelStack"]) divider.add("kernel_stacks", m["KernelStack"], "threads' stacks in the kernel");
  divider.add("page_tables", m["PageTables"] + m["SecPageTables"], "of processes, guests and the IOMMU");
  divider.add_if_any("percpu", m["Percpu"], "the kernel's data for each CPU");
  const __uint128_t pool = __uint128_t{m["HugePages_Total"]} * m["Hugepagesize"];
  divider.add_if_any("hugetlb", m.has("Hugetlb") ? m["Hugetlb"] : std::min<__uint128_t>(pool, kLargestSize),
                     "reserved huge pages, in use or not; in no RSS");
  divider.add_if_any("zswap", m["Zswap"], "compressed swap");
  divider.add_if_any("gpu_active", m["GPUActive"], "host memory in GPU objects");
  divider.add_if_any("gpu_reclaim", m["GPUReclaim"], "GPU drivers' pools; given back on demand");
  divider.add_if_any("corrupted", m["HardwareCorrupted"], "retired after hardware errors");
}

/// Adds the rows that don't come from meminfo. The most reliable come first, since the last are cut if they overlap.
void add_outside_rows(Divider& divider, const Host& host, const std::optional<UnifiedGpu>& gpu) {
  const Meminfo& m = host.meminfo;
  divider.add_outside("free_per_cpu", host.per_cpu_free.value_or(0), "unused, on the CPUs' own lists");
  divider.add_outside("zram", host.zram.value_or(0), "compressed RAM disks and swap");
  if (m.has("NvMapMemUsed")) {
    divider.add_outside("gpu_nvmap", m["NvMapMemUsed"], "Jetson's GPU, in unified memory; in no RSS");
    divider.add_outside("gpu_nvmap_pool", m["NvMapMemFree"], "freed pages that NvMap keeps");
  } else if (gpu) {
    divider.add_outside("gpu", minus(gpu->bytes, m["GPUActive"]), "GPU processes, in unified memory; in no RSS");
  }
  divider.add_outside("zfs_arc", host.zfs_arc.value_or(0), "ZFS's cache; given back slowly");
  divider.add_outside("sockets", host.sockets.value_or(0), "TCP and UDP buffers");
}

std::string explain_remainder(const Host& host, const std::optional<UnifiedGpu>& gpu) {
  const std::string pool =
      "NVIDIA's open drivers from 590 keep freed GPU pages in a pool that no field shows. They give it back under "
      "pressure, or when root writes 2 to /proc/sys/vm/drop_caches. The module option NVreg_EnableSystemMemoryPools=0 "
      "turns it off.";
  if (gpu) {
    const std::string_view version = gpu->driver_version;
    const int major = parse_number<int>(version.substr(0, version.find('.'))).value_or(590);
    if (major >= 590) return "The GPU shares host memory, and " + pool;
    return strf(
        "The GPU shares host memory, so suspect its driver, or GPU processes that it doesn't list here. Open drivers "
        "from 590 keep freed pages in a pool that no field shows, but this one is {}.",
        printable(version));
  }
  const std::string unread_arc = "/proc/spl/kstat/zfs/arcstats, which can't be read here, gives its size.";
  if (host.zfs_loaded && !host.zfs_arc) return "ZFS is in use, and meminfo omits its cache, the ARC. " + unread_arc;
  if (looks_like_gb10(host)) {
    return "This looks like a GB10, whose GPU takes unified memory that shows neither in meminfo nor in RSS, and there "
           "are no figures from its driver. If no GPU process holds it: " +
           pool;
  }
  if (host.meminfo["Balloon"] > 0) {
    return strf("The hypervisor's balloon holds {}, which some hypervisors leave inside MemTotal.",
                format_bytes(host.meminfo["Balloon"]));
  }
  const std::string others = "a virtual machine's balloon, or pages that a network or graphics driver took for itself";
  if (host.live || host.zfs_arc) return strf("The usual causes are {}.", others);
  return strf("On a host with ZFS that is its cache, the ARC, which meminfo omits: {} Otherwise suspect zram, {}.",
              unread_arc, others);
}

}  // namespace

Ledger partition(const Host& host, const std::optional<UnifiedGpu>& gpu) {
  const Meminfo& m = host.meminfo;
  if (auto reason = emulation(host)) return undivided(m, std::move(*reason));

  Divider divider(m["MemTotal"]);
  add_meminfo_rows(divider, host);
  if (divider.share_left() < -kLargestOverlap) {
    return undivided(m, strf("meminfo's parts add up to {} more than MemTotal, so it can't be partitioned. A container "
                             "that rewrites the file, as lxcfs does, has this effect. Run feedline mem on the host.",
                             format_bytes(-divider.left())));
  }
  add_outside_rows(divider, host, gpu);

  std::vector<std::string> missing;
  for (const char* name : {"MemFree", "Buffers", "Cached", "Shmem", "AnonPages", "SUnreclaim", "PageTables"}) {
    if (!m.has(name)) missing.emplace_back(name);
  }
  if (!m.has("Hugetlb") && m["HugePages_Total"] > 0 && !m.has("Hugepagesize")) missing.emplace_back("Hugepagesize");
  if (divider.share_left() > kWorthExplaining) {
    divider.note(strf("{} ({:.0f}%) is unaccounted. {}", format_bytes(divider.left()), 100 * divider.share_left(),
                      explain_remainder(host, gpu)));
  } else if (divider.left() < 0) {
    divider.note(strf("meminfo's counters overlap by {}, so unaccounted is negative.", format_bytes(-divider.left())));
  }
  if (!missing.empty()) divider.note(strf("Missing from meminfo, and taken as zero: {}.", join(missing, ", ")));
  return std::move(divider).finish("in no counter");
}

}  // namespace feedline::node
