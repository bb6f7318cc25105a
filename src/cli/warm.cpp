#include "cli/warm.h"

#include "base/check.h"
#include "cache/folder.h"
#include "model/open_session.h"

namespace fusewright::cli {

void warm_command(Workload workload) {
  Options& options = workload.options;
  if (!options.cache || options.engines.front() == "reference")
    fail("warm needs the cache and an engine that compiles");
  options.warm_cache = true;
  const std::shared_ptr<Session> session = open_session(workload.model, options);
  Model(session).run_any(load_any_inputs(workload, session->signature()));

  const cache::Folder folder(options.cache_dir);
  fmt::print("{} is cached for {} in {}, for {}; the cache holds {:.1f} MB\n", workload.model.string(),
             session->instruction_set(), folder.path().string(), folder.is_named() ? "all users" : "this user",
             static_cast<double>(folder.stored_bytes()) / (1 << 20));
}

}  // namespace fusewright::cli
