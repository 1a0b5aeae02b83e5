from skimage import measure

from cucim.skimage._shared.host_only import host_only

CircleModel = host_only(measure.CircleModel, __name__)
EllipseModel = host_only(measure.EllipseModel, __name__)
LineModelND = host_only(measure.LineModelND, __name__)
RansacModelProtocol = measure.RansacModelProtocol
grid_points_in_poly = host_only(measure.grid_points_in_poly, __name__)
marching_cubes = host_only(measure.marching_cubes, __name__)
mesh_surface_area = host_only(measure.mesh_surface_area, __name__)
points_in_poly = host_only(measure.points_in_poly, __name__)
ransac = host_only(measure.ransac, __name__)
