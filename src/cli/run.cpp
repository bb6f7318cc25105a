#include "cli/run.h"

#include <algorithm>

#include "base/atomic_file.h"
#include "base/terminal.h"
#include "describe/folder.h"
#include "formats/npy.h"
#include "model/explain_page.h"
#include "model/open_session.h"
#include "model/sample_files.h"
#include "primitives/elements.h"

namespace fusewright::cli {
namespace {

std::string first_elements(const Tensor& tensor) {
  constexpr int64_t kShown = 6;
  std::string text;
  for (int64_t i = 0; i < std::min(kShown, tensor.elements()); ++i) {
    text += prim::with_wide_type(tensor.type(), [&]<class Wide>() {
      return fmt::format(fmt::runtime(is_float(tensor.type()) ? " {:g}" : " {}"), prim::load_element<Wide>(tensor, i));
    });
  }
  return tensor.elements() > kShown ? text + " ..." : text;
}

}  // namespace

void run_command(const Workload& workload, const std::filesystem::path& output_folder) {
  const std::shared_ptr<Session> session = open_session(workload.model, workload.options);
  const Model model(session);
  const std::vector<AnyValue> outputs = model.run_any(load_any_inputs(workload, session->signature()));
  if (!output_folder.empty()) create_folder(output_folder);
  UniqueStems stems;
  const auto report = [&](const std::string& name, const Tensor& tensor) {
    fmt::print("{}: {}{}\n", printable(name), describe(tensor), first_elements(prim::as_real_parts(tensor)));
    if (output_folder.empty()) return;
    const std::filesystem::path file = output_folder / (stems.take(name) + ".npy");
    write_npy(file, tensor);
    fmt::print("  written to {}\n", file.string());
  };
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = model.outputs()[i].name;
    if (const auto* const tensor = std::get_if<Tensor>(&outputs[i])) {
      report(name, *tensor);
    } else if (const auto* const items = std::get_if<std::vector<Tensor>>(&outputs[i])) {
      fmt::print("{}: a sequence of {}\n", printable(name), items->size());
      for (size_t item = 0; item < items->size(); ++item) report(fmt::format("{}.{}", name, item), (*items)[item]);
    } else {
      fmt::print("{}: no value\n", printable(name));
    }
  }
}

void explain_command(const Workload& workload, const ExplainOptions& options) {
  const std::filesystem::path& page = options.page;
  if (!page.empty()) require_writable(page, workload);
  KernelJsonOptions kernel_json;
  for (const std::string& name : options.kernel_json) kernel_json.named(name) = true;
  const std::shared_ptr<Session> session = open_session(workload.model, workload.options);
  const Model model(session);
  const Feed feed = load_inputs(workload, session->signature());
  if (page.empty()) {
    fmt::print("{}", printable_lines(model.explain(feed)));
  } else {
    const Call call = session->signature().check(feed);
    const Explanation explanation = session->naming_source([&] { return measure_call(*session, call); });
    write_atomically(page, explain_page(*session, explanation));
    fmt::print("{}written to {}\n", printable_lines(to_text(*session, call, explanation)), page.string());
  }
  if (const std::optional<std::filesystem::path>& folder = workload.options.dump_dir)
    fmt::print("{}", printable_lines(describing::write_folder(*folder, describe_kernels(model, feed, kernel_json))));
}

}  // namespace fusewright::cli
