#include "cli/calibrate.h"

#include "fusewright/calibration.h"
#include "model/progress.h"
#include "model/sample_files.h"
#include "model/session.h"

namespace fusewright::cli {

void calibrate_command(const Workload& workload, const CalibrateOptions& options) {
  require_writable(options.output, workload);
  const Calibrator calibrator(compile(workload.model, workload.options), parse_calibration_method(options.method));
  const Model& model = calibrator.recording();
  int64_t count = 0;
  {
    Progress progress({}, "calibrating");
    progress.begin("running the samples in fp32");
    for_each_sample(options.samples, model.session()->signature(), [&](const Sample& sample) {
      progress.step();
      in_context([&] { return sample.name; }, [&] { model.run(sample.feed); });
      ++count;
    });
  }
  calibrator.save(options.output);
  fmt::print("calibrated by {} on {} samples\nwritten to {}\n", options.method, count, options.output.string());
}

}  // namespace fusewright::cli
