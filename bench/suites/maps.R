list(
  # The peer imputes the mean alone, with its forest. Jobs read and write files.
  forecast = suite(
    "cells, with 500 plots",
    c(1e4, 1e5),
    peers = "yaImpute",
    {
      predictors <- c(
        "mean",
        "max",
        "sd",
        "cv",
        "vci",
        "p30",
        "p50",
        "p70",
        "p90",
        "d3",
        "d5",
        "cover"
      )
      survey <- simulated_point_clouds(500)
      plots <- lidar_metrics(survey$laser)
      field <- inventory(transform(
        survey$trees,
        year = 2025,
        tree = seq_along(dbh),
        species = "fir",
        status = "live"
      ))
      model <- diameter_model(field, plots, predictors)
      run <- simulate(growth_model(simulated_network(60)), nsim = 25, newdata = field, years = 10)
      templates <- as.matrix(lidar_metrics(simulated_point_clouds(2000, pulses = 100)$laser)[
        predictors
      ])
      height <- n %/% 100
      cells <- as.data.frame(
        templates[sample(2000, 100 * height, TRUE), ] * stats::rnorm(100 * height, 1, 0.01)
      )
      raster_path <- tempfile(fileext = ".tif")
      terra::writeRaster(
        terra::rast(
          terra::ext(0, 2000, 0, 20 * height),
          nrows = height,
          ncols = 100,
          nlyrs = 12,
          names = predictors,
          crs = "EPSG:32619",
          vals = as.matrix(cells)
        ),
        raster_path
      )
      stand_cells <- cells[seq_len(n %/% 100), ]
      final <- run$stands[run$stands$step == 10, ]
      x <- data.frame(plots[predictors], row.names = plots$plot)
      y <- data.frame(ba = rowsum(final$ba, final$plot)[, 1] / 25)
    },
    # terra's objects cannot be sent to another process.
    untimed({
      raster <- terra::rast(raster_path)
      stands <- terra::as.polygons(terra::aggregate(terra::rast(raster, nlyrs = 1), 10))
    }),
    job(
      map_forecast(model, run, cells),
      impute(
        newtargets(yai(x, y, method = "randomForest", noRefs = TRUE), cells),
        vars = "ba",
        observed = FALSE
      )
    ),
    job(table_map <- map_forecast(model, field, stand_cells)),
    job(estimate_totals(table_map, cell_area = 0.04)),
    job(map <- map_forecast(model, run, raster)),
    job(estimate_totals(map, stands)),
    job(predict_tree_lists(model, raster)),
    job(predict_donor_weights(model, stand_cells)),
    job(tree_lists <- predict_tree_lists(model, stand_cells)),
    job(recode_species(tree_lists, c(fir = "ABBA")))
  ),
  # The peer computes the same 29 metrics with an R function. Tiles hold up to a million returns, at 4 per m2.
  tiles = suite(
    "returns",
    c(1e5, 1e6),
    peers = "lidR",
    {
      tile_count <- ceiling(n / 1e6)
      count <- n %/% tile_count
      side <- sqrt(count / 4)
      directories <- c(las = tempfile(), laz = tempfile())
      lapply(directories, dir.create)
      for (tile in seq_len(tile_count)) {
        returns <- data.frame(
          X = round(500000 + side * (tile + stats::runif(count)), 2),
          Y = round(5e6 + side * sort(stats::runif(count)), 2),
          Z = round(stats::rgamma(count, 3, 0.3), 2),
          ReturnNumber = sample(2, count, TRUE),
          NumberOfReturns = 2L
        )
        header <- rlas::header_set_epsg(rlas::header_create(returns), 32619)
        for (format in names(directories)) {
          rlas::write.las(
            file.path(directories[[format]], paste0(tile, ".", format)),
            header,
            returns
          )
        }
      }
      centres <- data.frame(
        plot = 1:20,
        x = 500000 + side * stats::runif(20, 1, tile_count + 1),
        y = 5e6 + side * stats::runif(20)
      )
      cloud <- lidR::readLAS(list.files(directories[["las"]], full.names = TRUE))
      compute_metrics <- function(z, return_number, return_count) {
        sorted <- sort(z)
        trimmed <- sorted[seq_len(length(z) - length(z) %/% 20)]
        layers <- proportions(tabulate(floor(trimmed) + 1))
        is_first <- return_number == 1
        values <- c(
          length(z),
          mean(z),
          max(z),
          stats::sd(trimmed),
          stats::sd(trimmed) / mean(trimmed),
          -sum(layers * log(layers), na.rm = TRUE) / log(length(layers)),
          stats::quantile(sorted, c(1:9 / 10, 0.95), names = FALSE),
          findInterval(max(z) * 1:9 / 10, sorted) / length(z),
          mean(z > 2),
          mean(z[is_first] > 2),
          mean(is_first),
          mean(is_first & return_count == 1)
        )
        stats::setNames(as.list(values), paste0("metric", seq_along(values)))
      }
      metrics_call <- ~ compute_metrics(Z, ReturnNumber, NumberOfReturns)
      open_catalog <- function(format) {
        lidR::readLAScatalog(directories[[format]], progress = FALSE, select = "xyzrn")
      }
    },
    untimed(loadNamespace("terra")),
    # lidR finds the function by name.
    untimed(NULL, assign("compute_metrics", compute_metrics, globalenv())),
    job(lidar_metrics(cloud, res = 20), lidR::pixel_metrics(cloud, metrics_call, res = 20)),
    job(
      lidar_metrics(directories[["las"]], res = 20),
      lidR::pixel_metrics(open_catalog("las"), metrics_call, res = 20)
    ),
    job(
      lidar_metrics(directories[["laz"]], res = 20),
      lidR::pixel_metrics(open_catalog("laz"), metrics_call, res = 20)
    ),
    job(lidar_metrics(directories[["laz"]], plots = centres, radius = 11.28))
  )
)
