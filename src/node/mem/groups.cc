#include "node/mem/groups.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/text.h"
#include "node/mem/roles.h"
#include "node/proc/cgroup.h"

namespace feedline::node {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr const char* kUnknown = "unknown";

/// /slurm/uid_1001/job_4812/step_0 on v1, and /system.slice/slurmstepd.scope/job_4812/step_0/user on v2. Newer releases
/// may name the job's folder by another id, which still has the steps below it.
std::optional<std::string> slurm_job(std::string_view path) {
  const size_t slurm = path.find("slurm");
  if (slurm == kNone) return std::nullopt;
  const auto parts = split(path.substr(slurm), '/');
  for (size_t i = 1; i < parts.size(); ++i) {
    if (parts[i].starts_with("job_")) return strf("Slurm job {}", parts[i].substr(4));
    if (i + 1 < parts.size() && parts[i + 1].starts_with("step_")) return strf("Slurm job {}", parts[i]);
  }
  return std::nullopt;
}

/// /kubepods/burstable/podUID, or under systemd .../kubepods-burstable-podUID.slice, with _ for each - of the UID.
std::optional<std::string> pod(std::string_view path) {
  if (path.find("kubepods") == kNone) return std::nullopt;
  for (const std::string_view part : split(path, '/')) {
    const size_t at = part.starts_with("pod") ? 0 : part.find("-pod");
    if (at == kNone) continue;
    const std::string_view rest = part.substr(part.find("pod", at) + 3);
    std::string uid(rest.substr(0, rest.find('.')));
    std::ranges::replace(uid, '_', '-');
    return "pod " + uid;
  }
  return std::nullopt;
}

/// Docker, Podman, containerd and CRI-O put the 64 hex digits of the id in a folder's name: /docker/ID, or
/// docker-ID.scope. LXC puts the container's name.
std::optional<std::string> container(std::string_view path) {
  constexpr size_t kIdDigits = 64;
  constexpr size_t kShownDigits = 12;  // as `docker ps` shows
  constexpr std::string_view kLxc = "lxc.payload.";
  const auto parts = split(path, '/');
  for (size_t i = 1; i < parts.size(); ++i) {
    if (parts[i].starts_with(kLxc)) return strf("container {}", parts[i].substr(kLxc.size()));
    if (is_one_of(parts[i - 1], "lxc lxc.payload")) return strf("container {}", parts[i]);
    std::string_view id = parts[i].substr(parts[i].rfind('-') + 1);
    id = id.substr(0, id.find('.'));
    const bool is_id = id.size() == kIdDigits && id.find_first_not_of("0123456789abcdef") == kNone;
    if (is_id || parts[i - 1] == "docker") return strf("container {}", id.substr(0, kShownDigits));
  }
  return std::nullopt;
}

/// Whether each child of this process is a job of its own. That holds for a shell that a person types into, but not
/// for one that runs a script, whose children are one job.
bool starts_jobs(const Process& process) {
  if (is_one_of(process.name, "sh bash dash zsh fish ksh csh tcsh")) {
    const auto words = split(process.command, ' ');
    return std::all_of(words.begin() + 1, words.end(), [](std::string_view word) { return word.starts_with('-'); });
  }
  const std::string program = program_name(process.name, process.command);
  // In a container, pid 1 may be the training script itself.
  return (process.pid == 1 && !runs_python(process.command)) || process.name.starts_with("sshd") ||
         process.name.starts_with("tmux") || process.name.starts_with("containerd-shim") ||
         is_one_of(process.name, "systemd init login screen SCREEN cron crond atd su runuser mosh-server") ||
         is_one_of(program, "supervisord jupyter jupyter-lab jupyter-notebook jupyter-server jupyterhub-singleuser");
}

std::map<pid_t, std::string> job_names(const std::vector<Process>& processes) {
  std::map<pid_t, const Process*> unmanaged;
  std::map<pid_t, std::string> names;
  for (const Process& process : processes) {
    if (auto job = managed_job(process.cgroup)) {
      names[process.pid] = std::move(*job);
    } else {
      unmanaged[process.pid] = &process;
    }
  }
  for (const auto& [pid, process] : unmanaged) {
    // Up to the top of the tree, or to an ancestor that has its name. The bound ends a circle of reused pids.
    std::vector<const Process*> branch{process};
    while (!names.contains(branch.back()->pid) && !starts_jobs(*branch.back()) && branch.size() <= unmanaged.size()) {
      const auto parent = unmanaged.find(branch.back()->parent);
      if (parent == unmanaged.end() || starts_jobs(*parent->second)) break;
      branch.push_back(parent->second);
    }
    const Process& top = *branch.back();
    names.try_emplace(top.pid, strf("{} (pid {})", program_name(top.name, top.command), top.pid));
    for (const Process* member : branch) names.try_emplace(member->pid, names[top.pid]);
  }
  return names;
}

}  // namespace

const char* name_of(Grouping grouping) {
  constexpr std::array kNames{"user", "job", "cgroup"};
  return kNames.at(static_cast<size_t>(grouping));
}

std::optional<std::string> managed_job(std::string_view lines) {
  const std::vector<CgroupLine> cgroups = parse_cgroups(lines);
  for (const auto find : {slurm_job, pod, container}) {
    for (const CgroupLine& line : cgroups) {
      if (auto job = find(line.path)) return job;
    }
  }
  return std::nullopt;
}

std::map<pid_t, std::string> group_names(const std::vector<Process>& processes, Grouping grouping,
                                         const std::function<std::string(uid_t)>& user_name) {
  if (grouping == Grouping::kJob) return job_names(processes);
  std::map<pid_t, std::string> names;
  for (const Process& process : processes) {
    if (grouping == Grouping::kCgroup) {
      names[process.pid] = memory_cgroup(process.cgroup).value_or(CgroupLine{.path = kUnknown}).path;
    }
    if (grouping == Grouping::kUser) names[process.pid] = process.uid ? user_name(*process.uid) : kUnknown;
  }
  return names;
}

}  // namespace feedline::node
